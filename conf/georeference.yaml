cameras: ??? # the project or camera file of Pix4D, Metashape, ODM, OpenSfM, COLMAP or ContextCapture, or geotagged photos
cloud_crs: null # for a cloud that states none or a wrong one: EPSG:2263, say, or `feet` for a local frame in feet
height_offset: null # metres to add to the cameras' heights, where their datum is not the cloud's
camera_offset: null # metres to add to the cameras, as east,north,up; by default it is measured against the cloud
datum_shift: null # accept a change of datum that is too rough by default, by the code that its refusal names
