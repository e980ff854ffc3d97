package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
)

type transactional interface {
	steps(ctx context.Context, topic, name string) (steps, error)
}

type steps struct {
	begin, commit, abort, offset func() error
	send                         func(key, value string) error
}

func transact(ctx context.Context, client transactional, topic, name string) error {
	s, err := client.steps(ctx, topic, name)
	if err != nil {
		return err
	}
	named := map[string]func() error{"begin": s.begin, "commit": s.commit, "abort": s.abort, "offset": s.offset}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println(lines.Text()) {
		if key, value, isRecord := strings.Cut(lines.Text(), ":"); isRecord {
			err = s.send(key, value)
		} else {
			err = named[key]()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
