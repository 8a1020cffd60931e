// Command luciexehost runs a recipe bundle under LUCI's host code, as bbagent does on a builder.
//
// It prints each step's name as the step appears, and leaves the last Build in DIR/build.json and
// the logs in DIR/logs. SIGTERM cancels the build. The build's tokens are made up here, so nothing
// looks for real credentials.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"go.chromium.org/luci/auth"
	"go.chromium.org/luci/auth/authctx"
	"go.chromium.org/luci/auth/integration/authtest"
	"go.chromium.org/luci/auth/integration/localauth"
	bbpb "go.chromium.org/luci/buildbucket/proto"
	"go.chromium.org/luci/logdog/client/butler/output/directory"
	"go.chromium.org/luci/lucictx"
	"go.chromium.org/luci/luciexe/host"
	"go.chromium.org/luci/luciexe/invoke"
)

// Buildbucket's default.
const gracePeriod = 30 * time.Second

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// signedIn serves tokens of the form ACCOUNT/N to the build's processes.
func signedIn(ctx context.Context, account string) context.Context {
	server := &localauth.Server{
		DefaultAccountID: "task",
		TokenGenerators: map[string]localauth.TokenGenerator{
			"task": &authtest.FakeTokenGenerator{Email: account, Prefix: account + "/", Lifetime: time.Hour},
		},
	}
	local, err := server.Start(ctx)
	check(err)
	return lucictx.SetLocalAuth(ctx, local)
}

func main() {
	var wanted request
	flag.StringVar(&wanted.config, "config", "", "the generated cr-buildbucket.cfg")
	flag.StringVar(&wanted.project, "project", "", "the LUCI project")
	flag.StringVar(&wanted.builder, "builder", "", "BUCKET/BUILDER")
	flag.StringVar(&wanted.edits, "properties", "{}", "JSON to lay over the builder's; null removes one")
	flag.BoolVar(&wanted.led, "led", false, "run as led's copy of the build, with the shadow account")
	bundle := flag.String("bundle", "", "the absolute path of a recipe bundle")
	cache := flag.String("cache", "", "the folder of the named caches")
	dir := flag.String("dir", "", "an empty folder for this build, as an absolute path")
	flag.Parse()

	build, account, err := wanted.schedule()
	check(err)
	ctx := signedIn(context.Background(), account)
	ctx = lucictx.SetDeadline(ctx, &lucictx.Deadline{GracePeriod: 2 * gracePeriod.Seconds()})
	options := &host.Options{
		BaseBuild:    build,
		ExeAuth:      &authctx.Context{ID: "task", Options: auth.Options{Method: auth.LUCIContextMethod}},
		LogdogOutput: directory.Options{Path: filepath.Join(*dir, "logs")}.New(ctx),
	}
	updates, err := host.Run(ctx, options,
		func(ctx context.Context, _ host.Options, _ <-chan lucictx.DeadlineEvent, _ func()) {
			command := []string{filepath.Join(*bundle, build.Exe.Cmd[0])}
			exe, err := invoke.Start(ctx, command, build, &invoke.Options{BaseDir: *dir, CacheDir: *cache})
			check(err)
			if _, err := exe.Wait(); err != nil {
				log.Print(err)
			}
		})
	check(err)

	var last *bbpb.Build
	shown := 0
	for last = range updates {
		for ; shown < len(last.Steps); shown++ {
			fmt.Println(last.Steps[shown].Name)
		}
	}
	text, err := protojson.MarshalOptions{Multiline: true, UseProtoNames: true}.Marshal(last)
	check(err)
	check(os.WriteFile(filepath.Join(*dir, "build.json"), text, 0o644))
}
