package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	api "go.chromium.org/luci/cipd/api/cipd/v1"
	"go.chromium.org/luci/cipd/appengine/impl/cas"
)

const blobsPath = "/blobs/"

// blobStore holds package files by their SHA-256, in place of Google Cloud Storage.
type blobStore struct {
	// Nil: only packages of CIPD's own client and bootstrapper need the other methods.
	cas.StorageServer

	url                 string
	uploading, verified sync.Map
}

func (s *blobStore) BeginUpload(_ context.Context, r *api.BeginUploadRequest) (*api.UploadOperation, error) {
	digest := r.Object.HexDigest
	if _, ok := s.verified.Load(digest); ok {
		return nil, status.Error(codes.AlreadyExists, "the store has this object")
	}
	s.uploading.Store(digest, []byte{})
	return &api.UploadOperation{
		OperationId: digest,
		UploadUrl:   s.url + digest,
		Status:      api.UploadStatus_UPLOADING,
	}, nil
}

func (s *blobStore) FinishUpload(_ context.Context, r *api.FinishUploadRequest) (*api.UploadOperation, error) {
	digest := r.UploadOperationId
	content, ok := s.uploading.LoadAndDelete(digest)
	if !ok || fmt.Sprintf("%x", sha256.Sum256(content.([]byte))) != digest {
		return &api.UploadOperation{Status: api.UploadStatus_ERRORED, ErrorMessage: "wrong digest"}, nil
	}
	s.verified.Store(digest, content)
	return &api.UploadOperation{Status: api.UploadStatus_PUBLISHED}, nil
}

func (s *blobStore) GetObjectURL(_ context.Context, r *api.GetObjectURLRequest) (*api.ObjectURL, error) {
	return &api.ObjectURL{SignedUrl: s.url + r.Object.HexDigest}, nil
}

// put appends a chunk. The client sends them in order, and FinishUpload checks the whole.
func (s *blobStore) put(w http.ResponseWriter, r *http.Request) {
	earlier, begun := s.uploading.Load(r.PathValue("digest"))
	chunk, err := io.ReadAll(r.Body)
	if !begun || err != nil {
		http.Error(w, "no such upload, or a broken chunk", http.StatusBadRequest)
		return
	}
	s.uploading.Store(r.PathValue("digest"), append(earlier.([]byte), chunk...))
}

func (s *blobStore) get(w http.ResponseWriter, r *http.Request) {
	content, ok := s.verified.Load(r.PathValue("digest"))
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Write(content.([]byte))
}
