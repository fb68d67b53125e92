name: visdrone
root: null # the folder that holds VisDrone2019-DET-train and VisDrone2019-DET-val; by default they are downloaded
url: https://github.com/ultralytics/assets/releases/download/v0.0.0 # where the archives are
