mode: auto # online if you are logged in, else offline; or online, offline, disabled
project: penet # W&B project
entity: null # W&B team; by default your own
name: null # the run's name; by default its folder's
artifacts: true # upload best.ckpt when the run ends
