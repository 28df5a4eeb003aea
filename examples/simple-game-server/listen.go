package main

import (
	"bufio"
	"context"
	"io"
	"net"
)

const maxDatagramBytes = 1024

func (g *game) listenUDP(ctx context.Context, address string) error {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		buffer := make([]byte, maxDatagramBytes)
		for ctx.Err() == nil {
			n, player, err := conn.ReadFrom(buffer)
			if err != nil {
				logFailure(ctx, "read a datagram", err)
				continue
			}
			g.handle(ctx, string(buffer[:n]), "ACK", func(reply string) error {
				_, err := conn.WriteTo([]byte(reply), player)
				return err
			})
		}
	}()
	return nil
}

func (g *game) listenTCP(ctx context.Context, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				logFailure(ctx, "accept a connection", err)
				return
			}
			go g.serveTCP(ctx, conn)
		}
	}()
	return nil
}

func (g *game) serveTCP(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		g.handle(ctx, lines.Text(), "ACK TCP", func(reply string) error {
			_, err := io.WriteString(conn, reply)
			return err
		})
	}
}
