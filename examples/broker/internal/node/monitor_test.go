package node

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABrokerThatIsNotServingIsAliveButNotReady(t *testing.T) {
	for path, want := range map[string]int{
		"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable, "/stopz": http.StatusServiceUnavailable,
	} {
		recorder := httptest.NewRecorder()
		newMonitor(false, slog.Default()).Handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
		assert.Equal(t, want, recorder.Code, path)
	}
}
