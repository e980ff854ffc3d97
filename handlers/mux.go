package handlers

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/protocol"
)

// Mux is a plane's routes and middleware. It answers ApiVersions by itself, from its routes. A
// typed ApiVersions route of your own receives that answer already filled in, to add to.
//
// planes.Listen checks and copies a Mux, so later changes do not affect that server. The zero
// value has no routes. A Mux is not safe for concurrent use.
type Mux struct {
	routes     []Route
	middleware []Middleware
	narrow     func(*Conn, protocol.API) (protocol.API, bool)
	rename     func(*Conn) (string, error)
	poisons    bool
}

// NewMux returns a Mux with the given routes.
func NewMux(routes ...Route) *Mux { return &Mux{routes: slices.Clone(routes)} }

// Handle adds routes. Each key may have one.
func (m *Mux) Handle(routes ...Route) { m.routes = append(m.routes, routes...) }

// Use adds middleware. The first added is the outermost.
func (m *Mux) Use(middleware ...Middleware) { m.middleware = append(m.middleware, middleware...) }

// Advertise has each ApiVersions answer pass the routes' APIs through narrow, which returns the
// versions to list, or false to leave the API out. A proxy uses it to follow its upstream. It
// changes nothing about what is served. Narrow is called concurrently, before login too, and must
// not block. If it has no answer to give, it may close the connection, and none is sent.
func (m *Mux) Advertise(narrow func(*Conn, protocol.API) (protocol.API, bool)) { m.narrow = narrow }

// route is a Route in service.
type route struct {
	Route
	name      string
	stats     *routeStats // shared by the routes of that name
	findError errorFinder
	replyHint atomic.Int32 // about the size of the last reply, as a guess at the next
}

// noteReply rounds to whole KiB, so that a run of like replies does not keep writing a shared word.
func (r *route) noteReply(bytes int) {
	const granule, fitsAnyBuffer, largest = 1 << 10, 200, 1 << 20
	hint := int32(min(bytes, largest)-fitsAnyBuffer+granule-1) / granule * granule
	if hint != r.replyHint.Load() {
		r.replyHint.Store(hint)
	}
}

// table is a frozen Mux. It drives dispatch, header versions and the ApiVersions answer.
type table struct {
	kafka          [128]*route // by key
	others         map[int16]*route
	fallback       *route
	versionsTooNew *route
	login          loginRoutes
	stats          map[string]*routeStats
	advertised     []protocol.API // in key order
	features       []Feature
	narrow         func(*Conn, protocol.API) (protocol.API, bool)
	rename         func(*Conn) (string, error)
	poisons        bool
	hasNonBlocking bool
}

func (m *Mux) freeze() (*table, error) {
	t := &table{
		others: make(map[int16]*route), stats: make(map[string]*routeStats),
		narrow: m.narrow, rename: m.rename, poisons: m.poisons,
	}
	routes := slices.Clone(m.routes)
	if !slices.ContainsFunc(routes, Route.isAPIVersions) {
		routes = append(routes, defaultAPIVersions())
	}
	shareGuard(routes)
	advertised := make(map[int16]protocol.API)
	for _, r := range routes {
		if err := r.check(); err != nil {
			return nil, err
		}
		t.features = append(t.features, r.features...)
		t.hasNonBlocking = t.hasNonBlocking || r.nonBlocking
		if r.isAPIVersions() && r.decodes {
			r.handler = t.listVersions(r.handler)
		}
		if r.guard != nil {
			r.handler = r.guard(following(r.handler))
		}
		for _, wrap := range slices.Backward(m.middleware) {
			r.handler = wrap(following(r.handler))
		}
		if err := t.add(r, advertised); err != nil {
			return nil, err
		}
	}
	// Without SASL these answer that no login is in progress, so that a proxy never forwards one.
	t.login = t.newLoginRoutes()
	for _, r := range []*route{t.login.handshake, t.login.authenticate} {
		if t.byKey(r.api.Key) == nil {
			t.put(r)
		}
	}
	if t.fallback != nil {
		for _, api := range t.fallback.advertised {
			if t.byKey(api.Key) == nil {
				forwarded := t.fallback.Route
				forwarded.api = protocol.API{Key: api.Key, MaxVersion: math.MaxInt16, Flexible: api.Flexible}
				t.put(t.newRoute(forwarded, api.Name()))
				advertised[api.Key] = api
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(advertised)) {
		t.advertised = append(t.advertised, advertised[key])
	}
	t.versionsTooNew = t.refuseVersion()
	return t, nil
}

func shareGuard(routes []Route) {
	first := slices.IndexFunc(routes, func(r Route) bool { return r.guard != nil })
	for i := range routes {
		if first >= 0 && routes[i].guard == nil {
			routes[i].guard = routes[first].guard
		}
	}
}

func (t *table) newRoute(r Route, name string) *route {
	if t.stats[name] == nil {
		t.stats[name] = new(routeStats)
	}
	made := &route{Route: r, name: name, stats: t.stats[name]}
	if r.decodes {
		made.findError = newErrorFinder(reflect.TypeOf(kmsg.ResponseForKey(r.api.Key)).Elem())
	}
	return made
}

func (t *table) add(r Route, advertised map[int16]protocol.API) error {
	switch {
	case r.fallback && t.fallback != nil:
		return errors.New("there are two fallback routes")
	case r.fallback:
		t.fallback = t.newRoute(r, "Fallback")
	case t.byKey(r.api.Key) != nil:
		return fmt.Errorf("%s has two routes", r.api.Name())
	default:
		t.put(t.newRoute(r, r.api.Name()))
		advertised[r.api.Key] = r.api
	}
	return nil
}

func (r Route) isAPIVersions() bool { return r.api.Key == int16(kmsg.ApiVersions) }

func (r Route) check() error {
	name := r.api.Name()
	if r.fallback {
		name = "the fallback"
	}
	if r.handler == nil {
		return fmt.Errorf("the route for %s has no handler", name)
	}
	if r.maxBytes <= 0 {
		return fmt.Errorf("the route for %s has MaxRequestBytes %d; it must be positive", name, r.maxBytes)
	}
	for _, api := range append([]protocol.API{r.api}, r.advertised...) {
		if api.Key < 0 || api.MinVersion < 0 || api.MinVersion > api.MaxVersion {
			return fmt.Errorf("the route for %s has key %d and versions %d to %d; none may be negative, and the lower version comes first",
				name, api.Key, api.MinVersion, api.MaxVersion)
		}
	}
	switch req := kmsg.RequestForKey(r.api.Key); {
	case r.decodes && req == nil:
		return fmt.Errorf("the route for %s is decoded, but kmsg has no such request; use Raw", name)
	case r.decodes && r.api.MaxVersion > req.MaxVersion():
		return fmt.Errorf("the route for %s goes up to version %d, but kmsg can decode only up to %d", name, r.api.MaxVersion, req.MaxVersion())
	}
	return nil
}

func (t *table) put(r *route) {
	if int(r.api.Key) < len(t.kafka) {
		t.kafka[r.api.Key] = r
	} else {
		t.others[r.api.Key] = r
	}
}

func (t *table) byKey(key int16) *route {
	if key >= 0 && int(key) < len(t.kafka) {
		return t.kafka[key]
	}
	return t.others[key]
}

// match finds the route for a frame of the given length that starts with head, and says whether
// its header is flexible.
func (t *table) match(head []byte, length int) (r *route, flexible bool, err error) {
	key, version, err := protocol.PeekAPI(head)
	if err != nil {
		return nil, false, err
	}
	if r = t.byKey(key); r == nil && key >= 0 && version >= 0 {
		r = t.fallback
	}
	if r == nil {
		return nil, false, fmt.Errorf("API key %d (%s) is not served here", key, protocol.API{Key: key}.Name())
	}
	return t.matchVersion(r, key, version, length)
}

// matchVersion is the rest of match, for a route that serves the frame's key.
func (t *table) matchVersion(r *route, key, version int16, length int) (_ *route, flexible bool, err error) {
	served := version >= r.api.MinVersion && version <= r.api.MaxVersion
	switch {
	case r == t.fallback:
		served = false
	case served:
	case r.isAPIVersions():
		r = t.versionsTooNew
	default:
		return nil, false, fmt.Errorf("%s v%d is not served; use v%d to v%d", r.name, version, r.api.MinVersion, r.api.MaxVersion)
	}
	switch {
	case length > r.maxBytes:
		return nil, false, fmt.Errorf("a %s request of %d bytes is above its route's limit of %d", protocol.API{Key: key}.Name(), length, r.maxBytes)
	case served && r.api.Flexible != nil:
		flexible, err = r.askFlexible(version)
		return r, flexible, err
	default:
		return r, protocol.API{Key: key}.IsFlexible(version), nil
	}
}

// askFlexible gives user code a version that the client chose.
func (r *route) askFlexible(version int16) (_ bool, err error) {
	defer recoverInto(&err)
	return r.api.Flexible(version), nil
}
