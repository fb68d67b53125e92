name: joint
sets: ??? # kinds and roots, as in visdrone:VisDrone,uavdt:UAVDT,coco:runs/labels
