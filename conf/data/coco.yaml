name: coco
root: ??? # the folder that `penet labels` wrote, a COCO file, or a folder with a file for each split
images: null # the photos' folder; by default where the file says, or beside it
val_share: null # share held out of a set in one file; by default its own split is used, or else 0.2
crowds: auto # iscrowd annotations are `ignored` regions or `objects`; auto takes only CVAT's masks as objects
