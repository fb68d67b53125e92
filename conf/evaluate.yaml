# Score detections against a data set's labels.
defaults:
  - data: visdrone
  - _self_

predictions: ??? # detections.json, a COCO results list, or a folder of YOLO, VisDrone or UAVDT result files
split: null # train, val, test or all; by default val, or test if the results are for that alone
protocol: coco # COCO AP with no cap on detections; or visdrone or uavdt, as their official toolkits score
note: null # a line of text for the top of the report
out: null # output folder; by default a new one under runs/
