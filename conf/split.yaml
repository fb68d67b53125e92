val_share: 0.2 # share of the objects that is held out for validation
test_share: 0.1 # share held out for testing, at one end of the site
