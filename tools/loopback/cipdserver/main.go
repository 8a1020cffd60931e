// Command cipdserver serves CIPD's own repository service on loopback, from memory.
//
// Everyone may read the prefixes that have a writer. A caller is the account that its bearer token
// names (see luciexehost), or anonymous without one.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"go.chromium.org/luci/auth/identity"
	api "go.chromium.org/luci/cipd/api/cipd/v1"
	"go.chromium.org/luci/cipd/appengine/impl/metadata"
	"go.chromium.org/luci/cipd/appengine/impl/model"
	"go.chromium.org/luci/cipd/appengine/impl/repo"
	"go.chromium.org/luci/cipd/appengine/impl/vsa"
	"go.chromium.org/luci/common/flag/stringmapflag"
	"go.chromium.org/luci/gae/filter/txndefer"
	"go.chromium.org/luci/gae/impl/memory"
	"go.chromium.org/luci/gae/service/datastore"
	"go.chromium.org/luci/grpc/prpc"
	"go.chromium.org/luci/server/auth"
	"go.chromium.org/luci/server/auth/authtest"
	"go.chromium.org/luci/server/router"
	"go.chromium.org/luci/server/tq"
)

const everyone = "all"

// noVerifier takes the place of Google's service for attestations.
type noVerifier struct{ vsa.Client }

func (noVerifier) GetStatus(context.Context, *model.Instance) (vsa.CacheStatus, error) {
	return vsa.CacheStatusCompleted, nil
}

func grant(ctx context.Context, prefix string, role api.Role, principal string) {
	_, err := metadata.GetStorage().UpdateMetadata(ctx, prefix,
		func(_ context.Context, m *api.PrefixMetadata) error {
			m.Acls = append(m.Acls, &api.PrefixMetadata_ACL{Role: role, Principals: []string{principal}})
			// Without a time, the store takes the entry for absent.
			m.UpdateTime = timestamppb.Now()
			return nil
		})
	if err != nil {
		log.Fatalf("cannot grant %s on %q: %s", role, prefix, err)
	}
}

func identify(c *router.Context, next router.Handler) {
	caller := identity.AnonymousIdentity
	if token, ok := strings.CutPrefix(c.Request.Header.Get("Authorization"), "Bearer "); ok {
		email, _, _ := strings.Cut(token, "/")
		caller = identity.Identity("user:" + email)
	}
	state := &authtest.FakeState{Identity: caller, IdentityGroups: []string{everyone}}
	c.Request = c.Request.WithContext(auth.WithState(c.Request.Context(), state))
	next(c)
}

func main() {
	addrFile := flag.String("addr-file", "", "write the listening address to this file")
	writers := stringmapflag.Value{}
	flag.Var(&writers, "writer", "PREFIX=IDENTITY, as in a/b=user:c@example.com; may be repeated")
	flag.Parse()

	ctx := txndefer.FilterRDS(memory.Use(context.Background()))
	datastore.GetTestable(ctx).AutoIndex(true)
	datastore.GetTestable(ctx).Consistent(true)
	for prefix, principal := range writers {
		grant(ctx, prefix, api.Role_READER, "group:"+everyone)
		grant(ctx, prefix, api.Role_WRITER, principal)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	store := &blobStore{url: "http://" + listener.Addr().String() + blobsPath}
	rpc := &prpc.Server{}
	api.RegisterRepositoryServer(rpc, repo.Public(store, &tq.Dispatcher{}, noVerifier{}))
	api.RegisterStorageServer(rpc, store)
	routes := router.New()
	rpc.InstallHandlers(routes, router.NewMiddlewareChain(identify))

	mux := http.NewServeMux()
	mux.Handle("/", routes)
	mux.HandleFunc("GET "+blobsPath+"{digest}", store.get)
	mux.HandleFunc("PUT "+blobsPath+"{digest}", store.put)
	if err := os.WriteFile(*addrFile, []byte(listener.Addr().String()), 0o600); err != nil {
		log.Fatalf("cannot write -addr-file: %s", err)
	}
	server := &http.Server{Handler: mux, BaseContext: func(net.Listener) context.Context { return ctx }}
	log.Fatal(server.Serve(listener))
}
