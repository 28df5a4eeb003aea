package main

import (
	"encoding/json"
	"os"
	"strings"

	yaml "go.yaml.in/yaml/v3"
)

func writeValues(p *page) error {
	text, err := os.ReadFile(chartDir + "/values.yaml")
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	p.linef("# Helm values\n\n%s", comment(&document))
	sections := document.Content[0].Content
	for i := 0; i < len(sections); i += 2 {
		p.linef("\n## %s", sections[i].Value)
		if about := comment(sections[i]); about != "" {
			p.linef("\n%s", about)
		}
		p.table("Value", "Default", "Description")
		if err := writeKeys(p, sections[i].Value, sections[i+1]); err != nil {
			return err
		}
	}
	return nil
}

func writeKeys(p *page, prefix string, mapping *yaml.Node) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		path := prefix + "." + key.Value
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		if value.Kind == yaml.MappingNode && value.Style != yaml.FlowStyle {
			if about := comment(key); about != "" {
				p.row(code(path), "", about)
			}
			if err := writeKeys(p, path, value); err != nil {
				return err
			}
			continue
		}
		var decoded any
		if err := value.Decode(&decoded); err != nil {
			return err
		}
		encoded, err := json.Marshal(decoded)
		if err != nil {
			return err
		}
		p.row(code(path), code(string(encoded)), comment(key))
	}
	return nil
}

func comment(node *yaml.Node) string {
	var lines []string
	for line := range strings.Lines(node.HeadComment) {
		lines = append(lines, strings.TrimSpace(strings.TrimPrefix(line, "#")))
	}
	return prose(strings.Join(lines, "\n"))
}
