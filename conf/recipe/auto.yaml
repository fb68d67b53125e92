defaults:
  - fast
  - _self_

backbone: null # all else is as in fast; this is resnet18.a1_in1k, or resnet50.a1_in1k for FPEN from minutes=45
width: null # 48, or 96 where the minutes chose resnet50
