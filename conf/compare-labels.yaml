# Compare the labels from other clouds with those from cloud=, the reference.
defaults:
  - /survey@_here_
  - _self_

variants: ??? # the clouds to compare, between commas, or a pattern such as 'flights/*.laz'
threshold: 0.75 # boxes with a lower IoU are counted and listed
out: null # output folder; by default a new one under runs/
