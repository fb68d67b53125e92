name: visdrone
root: ??? # the folder that holds VisDrone2019-DET-train and VisDrone2019-DET-val
