name: yolo
root: ??? # data.yaml or its folder; or a folder with images, labels and classes.txt
val_share: null # share held out of a set that names no val images; by default 0.2
