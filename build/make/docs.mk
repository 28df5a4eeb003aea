generate: generate-docs

.PHONY: generate-docs
generate-docs: build ## Regenerate docs/reference from the CRDs, the programs and the chart
	go run ./build/docsgen
