import Glibc
import KeystoreJSON
import KeystorePOSIX

/// One client of one keystore, doing one thing as fast as it can.
protocol Work {
    /// The uncompressed point that its signatures verify under. Nil if it makes none.
    var point: [UInt8]? { get }

    /// Does it once. `input` is 32 bytes that differ each time. A signature is in the keystore's own encoding.
    func perform(_ input: [UInt8]) throws -> [UInt8]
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
    /// One result in this many is reported, for checking.
    private static let sampling: Int = 64

    static func main() {
        do {
            let work = try work(Array(CommandLine.arguments.dropFirst()))
            var count = 0
            try report(work, from: .zero, for: .zero, counting: &count)
            while let numbers = readLine()?.split(separator: " ").compactMap({ Int($0) }), numbers.count == 2 {
                try report(work, from: .microseconds(numbers[0]), for: .microseconds(numbers[1]), counting: &count)
            }
        } catch {
            try? Descriptor.standardError.write("bench-driver: \(error)\n")
            exit(1)
        }
    }

    private static func work(_ words: [String]) throws -> any Work {
        switch (words.first, words.count - 1) {
        case ("openssl", 0): try OpenSSLSigning()
        case ("socket", 2): try SocketSigning(socket: words[1], alias: words[2])
        case ("client", 2): try ClientSigning(socket: words[1], alias: words[2])
        case ("client-create", 1): try ClientCreation(socket: words[1])
        case ("agent", 1): try AgentSigning(socket: words[1])
        case ("module", 2): try ModuleSigning(Token(module: words[1]), label: words[2])
        case ("module-create", 1): try ModuleCreation(token: Token(module: words[1]))
        case ("vault-fill", 2): try VaultFilling(folder: words[1], keyFile: words[2])
        default: throw Trouble("these arguments name no work. `make bench` runs this program.")
        }
    }

    private static func report(_ work: any Work, from start: Duration, for length: Duration, counting count: inout Int)
        throws
    {
        var input = (0..<32).map { _ in UInt8.random(in: 0...255) }
        var (times, samples): ([Duration], [[UInt8]]) = ([], [])
        Clocks.sleep(for: max(start - Clocks.monotonic, .zero))
        let began = Clocks.monotonic
        var now = began
        repeat {
            count += 1
            input.withUnsafeMutableBytes { $0.storeBytes(of: count, toByteOffset: 24, as: Int.self) }
            let output = try work.perform(input)
            let before = now
            now = Clocks.monotonic
            if times.count % sampling == 0 { samples.append(input + output) }
            times.append(now - before)
        } while now < start + length
        func microseconds(_ time: Duration) -> Int { Int(time / .microseconds(1)) }
        let result = JSON([
            "began": microseconds(began), "ended": microseconds(now), "times": times.map(microseconds),
            "samples": samples.map(Bytes.init), "point": work.point.map(Bytes.init),
        ])
        try Descriptor.standardOutput.write(result.text + "\n")
    }
}
