.PHONY: test-manual
test-manual: build gotestsum ## Run the commands of the README and the getting-started page, in .regatta
	$(GO_TEST) -tags manual ./test/manual
