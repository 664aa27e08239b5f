import KeystorePOSIX

/// The calls of one thread or task in one round.
struct Tally {
    /// One result in this many is kept, for checking.
    private static let sampling: Int = 64

    private(set) var times: [Duration] = []
    /// Each is an input, and then its output.
    private(set) var samples: [[UInt8]] = []
    /// When the last result came.
    private(set) var latest: Duration = Clocks.monotonic
    private var input: [UInt8] = (0..<32).map { _ in UInt8.random(in: 0...255) }
    private var inputs: Int = 0

    mutating func newInput() -> [UInt8] {
        inputs += 1
        input.withUnsafeMutableBytes { [inputs] in $0.storeBytes(of: inputs, toByteOffset: 24, as: Int.self) }
        return input
    }

    mutating func note(_ output: [UInt8], for input: [UInt8], since began: Duration) {
        latest = Clocks.monotonic
        if times.count % Self.sampling == 0 { samples.append(input + output) }
        times.append(latest - began)
    }
}

/// Calls `start` so many times, and waits until each has handed in its tally.
func gather(_ count: Int, start: (_ finish: @escaping @Sendable (Result<Tally, any Error>) -> Void) throws -> Void)
    throws -> [Tally]
{
    let results: Monitor<[Result<Tally, any Error>]> = Monitor([])
    for _ in 0..<count { try start { result in results.change { $0.append(result) } } }
    return try results.wait { $0.count == count ? $0 : nil }.map { try $0.get() }
}
