import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

@testable import KeystoreCore
@testable import RecoveryKits

/// A recovery kit, as the command reads it and as the daemon restores it. Anyone can seal a copy to a code of their own, so
/// an input that is JSON is sealed as a copy's facts.
struct KitTarget: FuzzTarget {
    private static let owner: Owner = .user(1000)

    private let file: ScratchFile
    private let core: Core
    private let call: Call = Call(onewayFrom: Caller(owner: owner, uid: 1000, process: nil))
    private let code: RecoveryCode
    private let key: KitKey
    private let head: KitHead

    init() throws {
        file = try ScratchFile("kit")
        core = try StoreManager(onMachineOfNobodyIn: "kit-store").core()
        code = try RecoveryCode(json: "0123456789".json, .refuseUnknown)
        key = try KitOpener(code).key
        var head = KitHead(
            id: Array(repeating: 1, count: 16), changed: 1, revision: 1, hasPasscode: false,
            recipient: key.recipient.point)
        head.tag = try key.tag(of: head)
        self.head = head
    }

    func seeds() throws -> [[UInt8]] {
        let publicKey = try fixedKey(1).publicKey.der
        let contents: [RecordFacts.Content] = [
            .secret(SecretFacts(label: "a", attributes: SecretAttributes(["a": "b"]), isRecoverable: true, version: 2)),
            .key(
                KeyFacts(
                    id: fixedSecret(1).hex, type: .aes256, purpose: .seal, level: .software, publicKey: nil,
                    origin: .generated, isRecoverable: true)),
            .key(
                KeyFacts(
                    id: try HashFunction.sha256.hash(publicKey).hex, type: .p256, purpose: .agree, level: .software,
                    publicKey: publicKey, origin: .imported, isRecoverable: true)),
            .key(KeyFacts(id: "", type: .p256, purpose: .sign, level: .tpm, publicKey: publicKey, origin: .generated)),
        ]
        let policy = Restrictions([.accessibility(.whenUnlocked), .authentication([.presence], validSeconds: 5)])
        let facts = try contents.enumerated().map { number, content in
            guard let alias = Alias("a\(number)") else { throw KeystoreError.cancelled }
            let facts = RecordFacts(
                content: content, restrictions: policy, created: 1,
                history: PolicyHistory(first: policy, firstPinEnforcer: nil, revision: 1, time: 1))
            let id = RecordID(bytes: [UInt8(number)])
            return CopyFacts(GatedRecord(id: id, owner: Self.owner, alias: alias, facts: facts, payload: [])).stored
        }
        let lines = try facts.map(line)
        var digest = KitDigest(bytes: head.tag)
        for line in lines { try digest.add(line) }
        let kit = try [head.line] + lines + [key.end(after: digest).text]
        expect(try restore(Array(kit.dropFirst())).restored.count == 3, "the seeds come back")
        return facts + [kit.joined(separator: "\r\n").ascii, head.line.ascii]
    }

    func run(_ input: [UInt8]) throws {
        if let head = KitHead(input.string) { expect(head.line.ascii == input, "a head has one spelling") }
        if input.first == UInt8(ascii: "{") {
            _ = try restore([line(for: input)])
        } else if var kit = try? KitFile(file.holding(input)) {
            try kit.forEachPage { lines in
                expect(lines.allSatisfy { $0.json.serialized().count == $0.utf8.count + 2 }, "a line needs no escape")
                _ = try restore(lines)
            }
        }
    }

    private func line(for facts: [UInt8]) throws -> String {
        var copy = RecordCopy(facts: try key.sealer()(facts.secret, RecordCopy.factsContext))
        if let named = try? CopyFacts(stored: facts) {
            let version = (try? Int(json: named.facts?["secret"]?["version"] ?? .null, .refuseUnknown)) ?? 0
            copy.value = try key.sealer()(fixedSecret(1), RecordCopy.context(ofValue: version, of: named.id))
        }
        return KitLine.copy(copy).text
    }

    /// A dry run, so every input meets the same state.
    private func restore(_ lines: [String]) throws -> RestoreReport {
        var fields = try Fields(
            JSON(["recoveryCode": code, "head": head, "lines": lines, "dryRun": true]), .refuseUnknown)
        let report = try core.restorer.restore(RestoreRequest(from: &fields), in: call)
        let entries = report.restored + report.present + report.failed + report.leftBehind
        expect(entries.count <= lines.count, "a line is one record at most")
        expect(entries.allSatisfy { $0.json.serialized().count <= Limits.restoreEntry }, "a report fits its room")
        expect(
            report.restored.allSatisfy { Owner($0.owner)?.uid == Self.owner.uid }, "records become the caller's")
        return report
    }
}
