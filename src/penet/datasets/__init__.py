"""Where each kind of data set keeps its files, and how it is split. No torch, so scoring can use it."""
