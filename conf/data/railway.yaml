defaults:
  - /survey@_here_
  - /split@_here_
  - _self_

name: railway
