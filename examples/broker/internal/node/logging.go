package node

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"strings"
)

// logLevels has the levels of --log-level, and the others that Log4j has. Any other name reads as info.
var logLevels = map[string]slog.Level{
	"all": slog.LevelDebug, "trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
	"warn": slog.LevelWarn, "error": slog.LevelError, "fatal": slog.LevelError, "off": slog.LevelError,
}

// Logger returns the log that the flags and the variables ask for.
func (f *Flags) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[strings.ToLower(cmp.Or(orZero(f.LogLevel), f.env.logLevel))]}
	if f.LogFormat == "json" {
		options.ReplaceAttr = asInText
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// asInText keeps addresses, durations and named constants from being written as their insides.
func asInText(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		if value, ok := attr.Value.Any().(fmt.Stringer); ok {
			return slog.String(attr.Key, fmt.Sprint(value))
		}
	}
	return attr
}
