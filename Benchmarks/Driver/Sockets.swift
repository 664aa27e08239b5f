import Glibc
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// A blocking connection with nothing between the caller and the kernel.
final class Wire {
    private let socket: Descriptor
    private let buffer: UnsafeMutableRawBufferPointer = .allocate(byteCount: 1 << 16, alignment: 1)

    init(to path: String) throws { socket = try UnixSocket.connect(to: path) }

    deinit { buffer.deallocate() }

    func exchange(_ request: [UInt8], isWhole: (UnsafeRawBufferPointer) -> Bool) throws -> [UInt8] {
        try socket.write(request)
        var count = 0
        repeat {
            let added = try socket.read(into: UnsafeMutableRawBufferPointer(rebasing: buffer[count...]))
            guard added > 0 else { throw Trouble("the server hung up") }
            count += added
        } while !isWhole(UnsafeRawBufferPointer(rebasing: buffer[..<count]))
        return Array(UnsafeRawBufferPointer(rebasing: buffer[..<count]))
    }
}

/// Varlink written by hand. The result is the reply as it came.
struct SocketSigning: Work {
    let point: [UInt8]?
    let wire: Wire
    private let head: [UInt8]
    private let tail: [UInt8] = Array("\"}}\0".utf8)

    init(socket: String, alias: String) throws {
        point = try Keystore.connect(socket: socket).key(alias).publicKey?.suffix(65)
        wire = try Wire(to: socket)
        head = Array(#"{"method":"io.keystored.Keys.Sign","parameters":{"alias":\#(alias.json.text),"digest":""#.utf8)
    }

    func call(for input: [UInt8]) -> [UInt8] { head + Base64.string(input).utf8 + tail }

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        try Self.checked(wire.exchange(call(for: input)) { $0.last == 0 }.dropLast())
    }

    static func checked(_ reply: ArraySlice<UInt8>) throws -> [UInt8] {
        guard reply.starts(with: #"{"parameters":{"signature""#.utf8) else {
            throw Trouble(String(decoding: reply, as: UTF8.self))
        }
        return Array(reply)
    }
}

/// The same, with a new call sent for each reply that comes, so that 32 are under way.
struct PipelinedSigning: Load {
    private let signing: SocketSigning

    init(_ signing: SocketSigning) { self.signing = signing }

    var point: [UInt8]? { signing.point }

    func run(until end: Duration) throws -> [Tally] {
        var tally = Tally()
        var underWay: [(input: [UInt8], began: Duration)] = []
        repeat {
            var calls: [UInt8] = []
            while underWay.count < Limits.callsUnderWay, tally.latest < end || tally.times.isEmpty {
                let input = tally.newInput()
                underWay.append((input, tally.latest))
                calls += signing.call(for: input)
            }
            for reply in try signing.wire.exchange(calls, isWhole: { $0.last == 0 }).split(separator: 0) {
                let (input, began) = underWay.removeFirst()
                tally.note(try SocketSigning.checked(reply), for: input, since: began)
            }
        } while !underWay.isEmpty || tally.latest < end
        return [tally]
    }
}

/// Signs with an SSH agent's first key, which must be P-256. The result is the reply as it came.
struct AgentSigning: Work {
    private static let (list, sign, signed): (UInt8, UInt8, UInt8) = (11, 13, 14)

    let point: [UInt8]?
    private let wire: Wire
    private let head: [UInt8]

    init(socket: String) throws {
        wire = try Wire(to: socket)
        let keys = try wire.exchange([0, 0, 0, 1, Self.list], isWhole: Self.isWhole)
        guard keys.count > 13, case let size:Int = Self.number(keys[9...]), keys.count >= 13 + size else {
            throw Trouble("the agent has no key")
        }
        point = keys[..<(13 + size)].suffix(65)
        let body = [Self.sign] + keys[9..<13 + size] + UInt32(32).bigEndianBytes
        head = UInt32(body.count + 32 + 4).bigEndianBytes + body
    }

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        let reply = try wire.exchange(head + input + [0, 0, 0, 0], isWhole: Self.isWhole)
        guard reply[4] == Self.signed else { throw Trouble("the agent refused") }
        return reply
    }

    private static func isWhole(_ bytes: UnsafeRawBufferPointer) -> Bool {
        bytes.count > 4 && bytes.count >= 4 + number(bytes)
    }

    private static func number(_ bytes: some Collection<UInt8>) -> Int {
        bytes.prefix(4).reduce(0) { $0 << 8 | Int($1) }
    }
}
