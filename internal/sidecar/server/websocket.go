package server

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/coder/websocket"
)

// withWebsockets lets any route be read over a websocket, one text frame per line of its reply.
func withWebsockets(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			next.ServeHTTP(w, r)
			return
		}
		// Game engines send whatever Origin they like, and the port is the Pod's own.
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
		if err != nil {
			return // Accept has answered.
		}
		conn.SetReadLimit(MaxMessageBytes)
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		go func() {
			defer cancel()
			discardFrames(ctx, conn)
		}()

		frames := &frameWriter{header: http.Header{}, send: func(line []byte) error { return conn.Write(ctx, websocket.MessageText, line) }}
		inner := r.Clone(ctx)
		inner.Body = http.NoBody
		next.ServeHTTP(frames, inner)
		// These two fail only if the client has left.
		if len(frames.partial) > 0 {
			_ = frames.send(frames.partial)
		}
		_ = conn.Close(websocket.StatusNormalClosure, "")
	})
}

// discardFrames reads until the socket ends, which is what answers pings and notices a close.
func discardFrames(ctx context.Context, conn *websocket.Conn) {
	for {
		_, frame, err := conn.Reader(ctx)
		if err != nil {
			return
		}
		if _, err := io.Copy(io.Discard, frame); err != nil {
			return
		}
	}
}

type frameWriter struct {
	header  http.Header
	send    func(line []byte) error
	partial []byte
}

func (f *frameWriter) Header() http.Header { return f.header }
func (f *frameWriter) WriteHeader(int)     {}
func (f *frameWriter) Flush()              {}

func (f *frameWriter) Write(data []byte) (int, error) {
	f.partial = append(f.partial, data...)
	for {
		line, rest, complete := bytes.Cut(f.partial, []byte("\n"))
		if !complete {
			return len(data), nil
		}
		if err := f.send(line); err != nil {
			return 0, err
		}
		f.partial = rest
	}
}
