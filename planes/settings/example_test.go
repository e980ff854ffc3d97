package settings_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes"
	"github.com/sluice/sluice/planes/settings"
)

func ExampleLoad() {
	mux, logger := handlers.NewMux(), slog.Default()
	current, err := settings.Load(settings.Options{
		File:   "testdata/example.properties",
		Listen: settings.Address{Default: "127.0.0.1:0"},
		Own:    []settings.Setting{{Name: "upstream.url"}, {Name: "upstream.password", Secret: true}},
	})
	if err != nil {
		log.Fatal(err)
	}
	srv, err := planes.Listen(current.Config(mux, nil, logger))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = srv.Shutdown(context.Background()) }()
	fmt.Println(current.Get("upstream.url"), srv.Snapshot().Data.Limits.Workers)

	// On SIGHUP:
	next, needRestart, err := current.Reload()
	if err == nil {
		err = srv.Reconfigure(next.Config(mux, nil, logger))
	}
	fmt.Println(needRestart, err)
	// Output:
	// kafka://127.0.0.1:19092 4
	// [] <nil>
}
