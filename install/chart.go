// Package install carries the Helm chart, for programs that render it themselves.
package install

import "embed"

// Chart holds the chart's files under helm/regatta.
//
//go:embed all:helm/regatta
var Chart embed.FS
