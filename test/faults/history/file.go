package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Save writes events to a file, one JSON object a line.
func Save(path string, events []Event) error {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	for _, event := range events {
		if err := encoder.Encode(event); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}

// Load reads what Save wrote.
func Load(path string) ([]Event, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoder := json.NewDecoder(bufio.NewReader(file))
	decoder.DisallowUnknownFields()
	var events []Event
	for {
		var event Event
		switch err := decoder.Decode(&event); {
		case errors.Is(err, io.EOF) && len(events) > 0:
			return events, nil
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("%s holds no event", path)
		case err != nil:
			return nil, fmt.Errorf("%s: event %d: %w", path, len(events)+1, err)
		}
		events = append(events, event)
	}
}
