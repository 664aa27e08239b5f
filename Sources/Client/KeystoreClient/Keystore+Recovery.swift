import KeystoreAPI
import KeystoreJSON
import SecretMemory

/// The calls of io.keystored.Recovery. They are always about the caller's own user, and a recovery code is UTF-8.
extension Keystore {
    package func recoveryState() throws(KeystoreError) -> RecoveryState {
        try run(Call("Recovery.GetRecoveryState", [:], isRepeatable: true) { try $0.decoded() })
    }

    package func newRecoveryCode(passcode: SecretBytes?) throws(KeystoreError) -> SecretBytes {
        try run(
            Call("Recovery.NewCode", ["passcode": passcode]) {
                try $0.decoded("recoveryCode", as: SecretText.self).utf8
            })
    }

    /// The kit that changed last among those that the code opens, in stores that were set aside too.
    package func findKit(among heads: [KitHead], code: SecretBytes) throws(KeystoreError) -> KitSource {
        try run(
            Call(
                "Recovery.FindKit",
                ["recoveryCode": SecretText(recoveryCode: code), "heads": heads],
                isRepeatable: true
            ) { try $0.decoded() })
    }

    /// Visits the lines that follow a kit's head, a page at a time. A store that was set aside needs its `code`.
    package func forEachPage(of kit: KitSource, code: SecretBytes? = nil, _ body: ([String]) throws -> Void) throws {
        let code = try code.map(SecretText.init(recoveryCode:))
        var after: Bytes?
        repeat {
            let page: KitPage = try run(
                Call(
                    "Recovery.Export",
                    ["head": kit.head, "after": after, "setAside": kit.setAside, "recoveryCode": code],
                    isRepeatable: true
                ) { try $0.decoded() })
            try body(page.lines)
            after = page.next
        } while after != nil
    }

    /// Restores the next lines of a kit, and adds what became of them to `report`.
    package func restore(
        _ lines: [String], of head: KitHead, code: SecretBytes, isDryRun: Bool, report: inout RestoreReport
    ) throws(KeystoreError) {
        report.add(
            try run(
                Call(
                    "Recovery.Restore",
                    [
                        "recoveryCode": SecretText(recoveryCode: code), "head": head, "lines": lines,
                        "after": report.next, "dryRun": isDryRun,
                    ]
                ) { try $0.decoded() }))
    }
}

extension SecretText {
    init(recoveryCode: SecretBytes) throws(KeystoreError) {
        guard let text = SecretText(utf8: recoveryCode) else {
            throw .invalidParameter(parameter: "recoveryCode", reason: "must be UTF-8")
        }
        self = text
    }
}
