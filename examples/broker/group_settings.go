package main

import "github.com/sluice/sluice/planes/settings"

func groupSettings() []settings.Setting { return nil }
