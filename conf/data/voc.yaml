name: voc
root: ??? # a folder with the XML files and the photos anywhere below it
val_share: null # share held out of a set that names no val images; by default 0.2
