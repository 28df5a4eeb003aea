package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestLinksBetweenPagesResolve(t *testing.T) {
	link, notInAnchor := regexp.MustCompile(`\]\(([^):\s]+)\)`), regexp.MustCompile(`[^\w\- #\n]`)
	var pages []string
	for _, pattern := range []string{"../../*.md", "../../docs/*.md", "../../docs/*/*.md", "../../examples/*/*.md"} {
		found, _ := filepath.Glob(pattern)
		pages = append(pages, found...)
	}
	if len(pages) == 0 {
		t.Fatal("found no page")
	}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, match[1], err)
			} else if anchor != "" {
				linked, _ := os.ReadFile(target)
				headings := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(linked)), ""), " ", "-")
				if !strings.Contains(headings, "#-"+anchor+"\n") {
					t.Errorf("%s links to %s, which has no such heading", page, match[1])
				}
			}
		}
	}
}
