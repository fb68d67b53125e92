# Turn marks on a map into boxes in every photo, by way of the point cloud.
defaults:
  - /survey@_here_
  - _self_

out: null # output folder; by default a new one under runs/
