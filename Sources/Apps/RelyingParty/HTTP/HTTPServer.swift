internal import CMicroHTTPD
import Glibc
import KeystorePOSIX
import SecretMemory

/// libmicrohttpd on one socket, with a thread for each connection. It runs until `stop`.
final class HTTPServer: @unchecked Sendable {
    /// The body of a request that is still arriving. Nil once it has passed the limit.
    private final class Upload {
        var body: SecretBuffer? = SecretBuffer()
        private var count: Int = 0

        func add(_ part: UnsafeRawBufferPointer) {
            count += part.count
            if count > Limits.bodyBytes { body = nil } else { body?.append(part) }
        }
    }

    let connections: OpenConnections
    private let answer: @Sendable (Request) -> Response
    /// libmicrohttpd points to it for as long as it runs.
    private let identity: TLSIdentity?
    private var daemon: OpaquePointer?

    init(
        on listener: TCPListener, tls: Site.TLS?, connections limit: Int, perAddress: Int, proxies: [AddressRange] = [],
        answer: @escaping @Sendable (Request) -> Response
    ) throws {
        func address(_ text: SecretBytes?) -> UnsafePointer<CChar>? {
            text?.withBytes { $0.baseAddress?.assumingMemoryBound(to: CChar.self) }
        }
        self.answer = answer
        connections = OpenConnections(perSubscriber: perAddress, proxies: proxies)
        identity = try tls.map(TLSIdentity.init)
        var settings = Self.callbacks
        // libmicrohttpd closes the socket that it is given.
        settings.listener = try systemCall("listen") { fcntl(listener.socket.number, F_DUPFD_CLOEXEC, 3) }
        settings.connections = UInt32(limit)
        settings.idle_seconds = UInt32(Limits.idleSeconds)
        settings.certificate = address(identity?.chain)
        settings.key = address(identity?.key)
        settings.context = Unmanaged.passRetained(self).toOpaque()
        daemon = shim_mhd_start(settings)
        guard daemon == nil else { return }
        guard let tls else {
            throw SetupError(
                "cannot serve on \(listener.authority)", nextStep: "Check the limits on threads and files.")
        }
        throw SetupError(
            "cannot serve TLS with \(tls.certificateFile) and \(tls.keyFile)",
            nextStep: "Put the key's own certificate first, and its issuers after it.")
    }

    /// Closes every connection, and waits for their threads.
    func stop() { MHD_stop_daemon(daemon) }

    private static var callbacks: shim_mhd_settings {
        var settings = shim_mhd_settings()
        settings.on_accept = { context, address, _ in
            let peer = address.flatMap { IPAddress(socketAddress: $0) }
            return HTTPServer.from(context)?.connections.hasRoom(for: peer) == true ? .YES : .NO
        }
        settings.on_connection = { context, connection, _, event in
            let connections = HTTPServer.from(context)?.connections
            if event == .CONNECTION_NOTIFY_STARTED {
                connections?.add(shim_mhd_socket(connection), from: HTTPServer.peer(of: connection))
            } else {
                connections?.remove(shim_mhd_socket(connection))
            }
        }
        settings.on_completion = { context, connection, slot, _ in
            slot?.pointee.map({ Unmanaged<Upload>.fromOpaque($0) })?.release()
            slot?.pointee = nil
            HTTPServer.from(context)?.connections.move(shim_mhd_socket(connection), to: .reading)
        }
        settings.on_request = { context, connection, url, method, _, part, size, slot in
            guard let server = HTTPServer.from(context), let url, let method, let size, let slot else {
                return .NO
            }
            // The first call has the headers, each further one a part of the body, and the last nothing.
            guard let upload = slot.pointee.map({ Unmanaged<Upload>.fromOpaque($0) })?.takeUnretainedValue()
            else {
                slot.pointee = Unmanaged.passRetained(Upload()).toOpaque()
                return HTTPServer.readsBody(of: connection) ? .YES : server.reply(on: connection, method, url, nil)
            }
            guard size.pointee > 0 else {
                return server.reply(on: connection, method, url, upload.body.take()?.finish())
            }
            upload.add(UnsafeRawBufferPointer(start: part, count: size.pointee))
            size.pointee = 0
            return .YES
        }
        return settings
    }

    private static func from(_ context: UnsafeMutableRawPointer?) -> HTTPServer? {
        context.map { Unmanaged<HTTPServer>.fromOpaque($0) }?.takeUnretainedValue()
    }

    /// If not, the reply ends the connection. A body that is only somewhat too long is read to its end, so that its
    /// sender gets to see the refusal.
    private static func readsBody(of connection: OpaquePointer?) -> Bool {
        let length = MHD_lookup_connection_value(connection, .HEADER_KIND, "Content-Length")
        return Request.isFramedClearly(by: headers(of: connection))
            && length.map { Int(String(cString: $0)) ?? .max } ?? 0 <= 64 * Limits.bodyBytes
    }

    private static func headers(of connection: OpaquePointer?) -> [(name: String, value: SecretBytes)] {
        values(.HEADER_KIND, of: connection).map { ($0.lowercased(), $1) }
    }

    private static func peer(of connection: OpaquePointer?) -> IPAddress? {
        shim_mhd_peer(connection).flatMap(IPAddress.init(socketAddress:))
    }

    private func reply(
        on connection: OpaquePointer?, _ method: UnsafePointer<CChar>, _ url: UnsafePointer<CChar>, _ body: SecretBytes?
    ) -> MHD_Result {
        let socket = shim_mhd_socket(connection)
        guard connections.move(socket, to: .working) else { return .NO }
        let response = answer(
            Request(
                method: String(cString: method), path: String(cString: url).split(separator: "/").map(String.init),
                query: Self.values(.GET_ARGUMENT_KIND, of: connection), headers: Self.headers(of: connection),
                body: body, peer: Self.peer(of: connection)))
        connections.move(socket, to: .replying)
        let made = response.body.withBytes {
            MHD_create_response_from_buffer($0.count, .init(mutating: $0.baseAddress), .RESPMEM_MUST_COPY)
        }
        guard let made else { return .NO }
        defer { MHD_destroy_response(made) }
        for (name, value) in response.headers {
            let added = SecretBytes(joining: value, [0] as [UInt8]).withBytes {
                MHD_add_response_header(made, name, $0.baseAddress?.assumingMemoryBound(to: CChar.self))
            }
            guard added == .YES else { return .NO }
        }
        return MHD_queue_response(connection, UInt32(response.status), made)
    }

    private static func values(_ kind: MHD_ValueKind, of connection: OpaquePointer?) -> [(String, SecretBytes)] {
        var values: [(String, SecretBytes)] = []
        let collect: MHD_KeyValueIteratorN = { list, _, name, nameSize, value, size in
            list?.assumingMemoryBound(to: [(String, SecretBytes)].self).pointee.append(
                (
                    String(decoding: UnsafeRawBufferPointer(start: name, count: nameSize), as: UTF8.self),
                    SecretBytes(copying: UnsafeRawBufferPointer(start: value, count: size))
                ))
            return .YES
        }
        withUnsafeMutablePointer(to: &values) { _ = MHD_get_connection_values_n(connection, kind, collect, $0) }
        return values
    }
}
