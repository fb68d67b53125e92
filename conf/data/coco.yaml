name: coco
root: ??? # the folder that `penet labels` wrote, a COCO file, or a folder with a file for each split
images: null # the photos' folder; by default where the file says, or beside it
val_share: 0.2 # share held out when the set comes in one file
