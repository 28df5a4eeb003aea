// Command etcd is etcd itself. Distributions package 3.4, whose watches Kubernetes can no longer use.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
