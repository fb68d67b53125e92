defaults:
  - /survey@_here_
  - _self_

name: railway
val_share: 0.2 # share of the objects, at one end of the site, that is held out
