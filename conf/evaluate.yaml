# Score detections against a data set's labels, or a map's against a layer of marks.
defaults:
  - data: visdrone
  - /marks@_here_
  - /orthomosaic@_here_
  - /split@_here_
  - _self_

predictions: ??? # detections.json, a COCO results list, or a folder of YOLO, VisDrone or UAVDT result files
objects: null # a layer of marks, to score a map's detections against in place of data=
orthophoto: null # the map for those marks; by default the one that the detections name
split: null # train, val, test or all; by default val, or test if the results are for that alone
protocol: coco # COCO AP with no cap on detections; or visdrone or uavdt, as their official toolkits score
show_score: null # from which a box is counted: 0.3, or car:0.4,bus:0.2; by default the thresholds that detections.json states
note: null # a line of text for the top of the report
out: null # output folder; by default a new one under runs/
