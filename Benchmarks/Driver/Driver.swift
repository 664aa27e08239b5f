import Glibc
import KeystoreJSON
import KeystorePOSIX

/// One client of one keystore, which keeps it as busy as it can.
protocol Load {
    /// The uncompressed point that its signatures verify under. Nil if it makes none.
    var point: [UInt8]? { get }

    /// Works until `end` on the monotonic clock, and at least once.
    func run(until end: Duration) throws -> [Tally]
}

/// A client that waits for each result.
protocol Work: Load {
    /// Does it once. `input` is 32 bytes that differ each time. A signature is in the keystore's own encoding.
    func perform(_ input: [UInt8]) throws -> [UInt8]
}

extension Work {
    func run(until end: Duration) throws -> [Tally] {
        var tally = Tally()
        repeat {
            let input = tally.newInput()
            tally.note(try perform(input), for: input, since: tally.latest)
        } while tally.latest < end
        return [tally]
    }
}

struct Trouble: Error, CustomStringConvertible {
    let description: String

    init(_ description: String) { self.description = description }
}

/// Sets up its work, does it once, and reports. Then it runs a round for each line of input, and reports each.
///
/// A line holds the round's start on the monotonic clock and its length, in microseconds. A report is a line of JSON.
@main
enum Driver {
    static func main() {
        do {
            let work = try work(Array(CommandLine.arguments.dropFirst()))
            try report(work, from: .zero, for: .zero)
            while let numbers = readLine()?.split(separator: " ").compactMap({ Int($0) }), numbers.count == 2 {
                try report(work, from: .microseconds(numbers[0]), for: .microseconds(numbers[1]))
            }
        } catch {
            try? Descriptor.standardError.write("bench-driver: \(error)\n")
            exit(1)
        }
    }

    private static func work(_ words: [String]) throws -> any Load {
        switch (words.first, words.count - 1) {
        case ("openssl", 0): try OpenSSLSigning()
        case ("socket", 2): try SocketSigning(socket: words[1], alias: words[2])
        case ("socket-many", 2): try PipelinedSigning(SocketSigning(socket: words[1], alias: words[2]))
        case ("client-tasks", 2): try TaskSigning(client: ClientSigning(socket: words[1], alias: words[2]))
        case ("client-digests", 2): try BatchSigning(client: ClientSigning(socket: words[1], alias: words[2]))
        case ("module-threads", 2): try ThreadSigning(module: words[1], label: words[2])
        case ("client", 2): try ClientSigning(socket: words[1], alias: words[2])
        case ("client-create", 1): try ClientCreation(socket: words[1])
        case ("agent", 1): try AgentSigning(socket: words[1])
        case ("module", 2): try ModuleSigning(Token(module: words[1]), label: words[2])
        case ("module-create", 1): try ModuleCreation(token: Token(module: words[1]))
        case ("vault-fill", 2): try VaultFilling(folder: words[1], keyFile: words[2])
        default: throw Trouble("these arguments name no work. `make bench` runs this program.")
        }
    }

    private static func report(_ load: any Load, from start: Duration, for length: Duration) throws {
        Clocks.sleep(for: max(start - Clocks.monotonic, .zero))
        let began = Clocks.monotonic
        let tallies = try load.run(until: start + length)
        func microseconds(_ time: Duration) -> Int { Int(time / .microseconds(1)) }
        let result = JSON([
            "began": microseconds(began), "ended": tallies.map(\.latest).max().map(microseconds),
            "times": tallies.flatMap(\.times).map(microseconds), "samples": tallies.flatMap(\.samples).map(Bytes.init),
            "point": load.point.map(Bytes.init),
        ])
        try Descriptor.standardOutput.write(result.text + "\n")
    }
}
