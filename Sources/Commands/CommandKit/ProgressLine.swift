import KeystorePOSIX

/// One line on standard error that counts bytes or items while long work goes on. It shows only on a terminal, and only once
/// the work has lasted a moment.
package final class ProgressLine {
    private static let interval: Duration = .milliseconds(250)

    private let label: String
    private let total: Int?
    private let amount: (Int) -> String
    private let isEnabled: Bool
    private var nextDrawing: Duration = Clocks.monotonic + interval
    private var drawnWidth: Int = 0

    /// Runs `work`, which reports how many bytes of `input` it has done. The line is erased however the work ends.
    package static func during<Result, Failure>(
        _ label: String, reading input: Descriptor, _ work: ((Int) -> Void) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        // The line would overwrite input that is being typed.
        guard !input.isTerminal else { return try work { _ in } }
        let status = try? input.status()
        return try during(label, total: status?.kind == .regular ? status?.size : nil, work)
    }

    /// The same, for bytes that come from no descriptor, or for what `amount` puts into words.
    package static func during<Result, Failure>(
        _ label: String, total: Int?, amount: ((Int) -> String)? = nil,
        _ work: ((Int) -> Void) throws(Failure) -> Result
    ) throws(Failure) -> Result {
        let line = ProgressLine(label, total: total, amount: amount ?? size)
        defer { line.erase() }
        return try work(line.update)
    }

    private init(_ label: String, total: Int?, amount: @escaping (Int) -> String) {
        self.amount = amount
        self.label = label
        self.total = total
        isEnabled = Descriptor.standardError.isTerminal
    }

    private func update(done: Int) {
        guard isEnabled, Clocks.monotonic >= nextDrawing else { return }
        nextDrawing = Clocks.monotonic + Self.interval
        var text = "\(label) \(amount(done))"
        if let total, total >= max(done, 1) {
            text += " of \(amount(total)) (\(Int(Double(done) / Double(total) * 100))%)"
        }
        draw(text)
    }

    private func erase() {
        guard drawnWidth > 0 else { return }
        draw("")
        try? Descriptor.standardError.write("\r")
    }

    /// Blanks cover the last drawing, which works on a terminal that knows no escape sequences too.
    private func draw(_ text: String) {
        try? Descriptor.standardError.write(
            "\r" + text + String(repeating: " ", count: max(0, drawnWidth - text.count)))
        drawnWidth = text.count
    }

    private static func size(_ bytes: Int) -> String {
        let (unit, name) =
            bytes >= 1_000_000_000 ? (1_000_000_000, "GB") : bytes >= 1_000_000 ? (1_000_000, "MB") : (1000, "kB")
        return "\(bytes / unit).\(bytes % unit * 10 / unit) \(name)"
    }
}
