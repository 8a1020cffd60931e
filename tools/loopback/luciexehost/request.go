package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	bbpb "go.chromium.org/luci/buildbucket/proto"
)

// request says which build to run, as a user tells Buildbucket or led.
type request struct {
	config, project, builder, edits string
	led                             bool
}

// schedule makes the build that the configuration describes, and returns its service account too.
func (r request) schedule() (*bbpb.Build, string, error) {
	text, err := os.ReadFile(r.config)
	if err != nil {
		return nil, "", err
	}
	config := &bbpb.BuildbucketCfg{}
	if err := prototext.Unmarshal(text, config); err != nil {
		return nil, "", fmt.Errorf("%s: %w", r.config, err)
	}
	for _, bucket := range config.Buckets {
		for _, builder := range bucket.GetSwarming().GetBuilders() {
			if bucket.Name+"/"+builder.Name == r.builder {
				return r.buildOf(bucket, builder)
			}
		}
	}
	return nil, "", fmt.Errorf("%s has no builder %q; name one as BUCKET/BUILDER", r.config, r.builder)
}

func (r request) buildOf(bucket *bbpb.Bucket, builder *bbpb.BuilderConfig) (*bbpb.Build, string, error) {
	values := map[string]any{}
	for _, layer := range []string{builder.Properties, r.edits} {
		if err := json.Unmarshal([]byte(layer), &values); err != nil {
			return nil, "", fmt.Errorf("properties %s: %w", layer, err)
		}
	}
	maps.DeleteFunc(values, func(_ string, value any) bool { return value == nil })

	id := &bbpb.BuilderID{Project: r.project, Bucket: bucket.Name, Builder: builder.Name}
	account := builder.ServiceAccount
	if r.led {
		// The bucket keeps its name, as in what Buildbucket synthesizes for led.
		account = builder.GetShadowBuilderAdjustments().GetServiceAccount()
		values["$recipe_engine/led"] = map[string]any{"shadowed_bucket": bucket.Name}
	}
	properties, err := structpb.NewStruct(values)
	return &bbpb.Build{
		Id:          time.Now().UnixMilli(),
		Builder:     id,
		Exe:         builder.Exe,
		Input:       &bbpb.Build_Input{Properties: properties},
		Output:      &bbpb.Build_Output{},
		GracePeriod: durationpb.New(gracePeriod),
	}, account, err
}
