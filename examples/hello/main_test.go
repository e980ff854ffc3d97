package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/planes/planestest"
)

func expectClusterOfOne(t *testing.T, addr string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	require.NoError(t, err)
	defer client.Close()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client)
	require.NoError(t, err)
	require.Len(t, resp.Brokers, 1)
	assert.Equal(t, addr, fmt.Sprintf("%s:%d", resp.Brokers[0].Host, resp.Brokers[0].Port))
	assert.Equal(t, resp.Brokers[0].NodeID, resp.ControllerID)
}

func TestMetadataDescribesAClusterOfOne(t *testing.T) {
	expectClusterOfOne(t, planestest.Start(t, handlers.NewMux(handlers.Typed(0, 12, metadata))).Bootstrap())
}

func TestWorksWhenCopiedIntoAModuleOfItsOwn(t *testing.T) {
	const sluice = "github.com/sluice/sluice"
	root, err := filepath.Abs("../..")
	if err != nil || !fileHas(filepath.Join(root, "go.mod"), "module "+sluice+"\n") {
		t.Skip("this folder has already been copied out")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	dir := t.TempDir()
	// Sluice's own requirements pin versions that are already in the module cache.
	for _, path := range []string{"main.go", "../../go.mod", "../../go.sum"} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), content, 0o600))
	}
	goTool := func(args ...string) string {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off", "GOFLAGS=-buildvcs=false")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	goTool("mod", "edit", "-module=example.com/hello", "-require="+sluice+"@v0.0.0", "-replace="+sluice+"="+root)
	goTool("build", "-o", "hello")
	assert.NotRegexp(t, "prometheus|raft|gonum", goTool("list", "-deps"), "a small server links only what it uses")

	hello := exec.CommandContext(ctx, filepath.Join(dir, "hello"), "--listen", "127.0.0.1:0")
	log, err := hello.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, hello.Start())
	defer func() {
		cancel()
		_ = hello.Wait()
	}()
	line, err := bufio.NewReader(log).ReadString('\n')
	require.NoError(t, err)
	_, addr, found := strings.Cut(strings.TrimSpace(line), "listening on ")
	require.True(t, found, line)
	expectClusterOfOne(t, addr)
}

func fileHas(path, text string) bool {
	content, err := os.ReadFile(path)
	return err == nil && strings.Contains(string(content), text)
}
