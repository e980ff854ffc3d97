// Package pgtest runs a PostgreSQL server that lasts for one test.
package pgtest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Server listens on loopback, and lets anyone in.
type Server struct {
	// URL stays the same across restarts.
	URL string

	t       *testing.T
	dir     string
	port    int
	account *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses
	process *exec.Cmd
	exited  chan struct{}
}

// Start makes a new database, and returns once it takes connections.
func Start(t *testing.T) *Server {
	dir, err := os.MkdirTemp("", "sluice-postgres") //nolint:usetesting // another account cannot enter TempDir
	require.NoError(t, err)
	s := &Server{t: t, dir: dir, port: freePort(t)}
	s.URL = fmt.Sprintf("postgres://sluice@127.0.0.1:%d/postgres", s.port)
	t.Cleanup(func() {
		s.Kill()
		require.NoError(t, os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		s.account = nobody(t)
		require.NoError(t, os.Chown(dir, int(s.account.Uid), int(s.account.Gid)))
	}
	output, err := s.command("initdb", "--no-sync", "--auth=trust", "--username=sluice", "--locale=C", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	s.Restart()
	return s
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func nobody(t *testing.T) *syscall.Credential {
	account, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, _ := strconv.ParseUint(account.Uid, 10, 32)
	gid, _ := strconv.ParseUint(account.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// command prefers Debian's place for PostgreSQL's programs, which is not on the PATH.
func (s *Server) command(name string, args ...string) *exec.Cmd {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		name = found[len(found)-1]
	}
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.account}
	return cmd
}

// Restart starts a server that has been killed, and returns once it has recovered.
func (s *Server) Restart() {
	// Its shared memory is in files, which a kill cannot leak.
	cmd := s.command("postgres", "-D", s.dir, "-h", "127.0.0.1", "-p", strconv.Itoa(s.port),
		"-c", "unix_socket_directories=", "-c", "dynamic_shared_memory_type=mmap")
	stderr, err := cmd.StderrPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd, exited
	var log strings.Builder
	lines, ready := bufio.NewScanner(stderr), false
	for !ready && lines.Scan() {
		log.WriteString(lines.Text() + "\n")
		ready = strings.Contains(lines.Text(), "ready to accept connections")
	}
	go func() {
		defer close(exited)
		_, _ = io.Copy(io.Discard, stderr) // until the last of its processes has ended
		_ = cmd.Wait()
	}()
	require.True(s.t, ready, "PostgreSQL did not start:\n%s", &log)
}

// Kill ends every process of the server with SIGKILL.
func (s *Server) Kill() {
	if s.process == nil {
		return
	}
	pid := s.process.Process.Pid
	_ = syscall.Kill(pid, syscall.SIGSTOP) // so that it starts no more
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
	for child := range strings.FieldsSeq(string(children)) { // any that are not found end by themselves
		if id, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(id, syscall.SIGKILL)
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
	<-s.exited
	s.process = nil
}
