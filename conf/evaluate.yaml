# Score detections against a data set's labels.
defaults:
  - data: visdrone
  - _self_

predictions: ??? # detections.json, a COCO results list, or a folder of VisDrone result files
split: val # train, val, test or all
protocol: coco # COCO AP with up to 500 detections an image and class
note: null # a line of text for the top of the report
out: null # output folder; by default a new one under runs/
