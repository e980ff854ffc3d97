package main

import "github.com/sluice/sluice/planes/settings"

func balanceSettings() []settings.Setting { return nil }
