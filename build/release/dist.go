package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// dist writes the files of a release, and their checksums as sha256sum -c reads them.
func (b builder) dist(ctx context.Context, c chart, platforms []v1.Platform, dir string) error {
	packaged, err := c.packaged()
	if err != nil {
		return err
	}
	manifest, err := c.installYAML()
	if err != nil {
		return err
	}
	files := []file{
		{fmt.Sprintf("%s-%s.tgz", c.Name(), c.Metadata.Version), 0o644, packaged},
		{"install.yaml", 0o644, manifest},
	}
	for _, platform := range platforms {
		archive, err := b.programs(ctx, fmt.Sprintf("%s-%s-%s-%s", c.Name(), c.AppVersion(), platform.OS, platform.Architecture), platform)
		if err != nil {
			return err
		}
		files = append(files, archive)
	}
	var sums []byte
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.data), f.name)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, f := range append(files, file{"SHA256SUMS", 0o644, sums}) {
		if err := os.WriteFile(filepath.Join(dir, f.name), f.data, f.mode); err != nil {
			return err
		}
		fmt.Println(filepath.Join(dir, f.name))
	}
	return nil
}

// programs archives what a developer runs on their own machine.
func (b builder) programs(ctx context.Context, name string, platform v1.Platform) (file, error) {
	license, err := os.ReadFile(filepath.Join(b.root, "LICENSE"))
	if err != nil {
		return file{}, err
	}
	pack, archiveSuffix, programSuffix := gzippedTarball, ".tar.gz", ""
	if platform.OS == "windows" {
		pack, archiveSuffix, programSuffix = zipArchive, ".zip", ".exe"
	}
	members := []file{{"LICENSE", 0o644, license}}
	for _, program := range []string{"regatta", "sdk-server"} {
		binary, err := b.compile(ctx, "./cmd/"+program, platform)
		if err != nil {
			return file{}, err
		}
		members = append(members, file{program + programSuffix, 0o755, binary})
	}
	data, err := pack(members)
	return file{name + archiveSuffix, 0o644, data}, err
}
