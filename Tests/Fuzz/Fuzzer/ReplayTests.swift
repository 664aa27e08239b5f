import Foundation
import TestSupport
import Testing

/// A sample of the fuzzing that needs no build of its own: the seeds, the findings, and a few changes to each.
@Test(arguments: targets.keys.sorted())
func aFuzzTargetTakesItsSeedsAndFindings(name: String) async throws {
    let folder = try TemporaryFolder()
    // In a process of its own, since a target uses the working folder and ends the process on a finding.
    await #expect(processExitsWith: .success) { [name = name as String, path = folder.path as String] in
        try #require(FileManager.default.changeCurrentDirectoryPath(path))
        let target = try #require(targets[name]).init()
        var random = SeededGenerator(seed: 1)
        for input in try target.seeds() + storedInputs(of: name) + [Array(0...255)] where !input.isEmpty {
            try target.run(input)
            for _ in 0..<5 {
                var changed = input
                changed[random.number(below: input.count)] ^= 1 << random.number(below: 8)
                try target.run(changed)
                try target.run(Array(input.prefix(random.number(below: input.count))))
            }
        }
    }
    withExtendedLifetime(folder) {}
}

private func storedInputs(of name: String) throws -> [[UInt8]] {
    let root = TestFiles.folder.appendingPathComponent("Fuzz")
    let findings = try? FileManager.default.contentsOfDirectory(
        at: root.appendingPathComponent("Findings/\(name)"), includingPropertiesForKeys: nil)
    let seeds = try? String(contentsOf: root.appendingPathComponent("Seeds/\(name).txt"), encoding: .utf8)
    return try (findings ?? []).map { Array(try Data(contentsOf: $0)) }
        + (seeds ?? "").split(separator: "\n").map(unescape)
}

/// A line of seeds has the escapes of printf's %b.
private func unescape(_ line: Substring) throws -> [UInt8] {
    guard line.contains("\\") else { return Array(line.utf8) }
    let (printf, output) = (Process(), Pipe())
    printf.executableURL = URL(fileURLWithPath: "/usr/bin/printf")
    printf.arguments = ["%b", String(line)]
    printf.standardOutput = output
    try printf.run()
    return Array(output.fileHandleForReading.readDataToEndOfFile())
}
