import AgePlugin
import AgeWire
import DBus
import Glibc
import KeystoreAPI
import KeystoreCommands
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

@testable import SecretService

/// age's plugin protocol, its stanzas and Bech32, and the Secret Service's paths and encrypted values.
struct SecretsTarget: FuzzTarget {
    private let file: ScratchFile
    private let sink: Descriptor
    private let key: PrivateKey
    private let own: Oakley2Key
    private let session: SecretService.Session

    init() throws {
        file = try ScratchFile("conversation")
        sink = try Descriptor(opening: "/dev/null", flags: O_WRONLY)
        key = try fixedKey(1)
        own = try Oakley2Key()
        session = try SecretService.Session(at: "/s", agreedBy: own, with: .bytes([2].secret))
    }

    func seeds() throws -> [[UInt8]] {
        let recipient = TaggedRecipient(key.publicKey)
        let wrapped = try recipient.wrap(fixedSecret(2).slice(0..<16))
        let end = [Stanza(["done"]), Stanza(["ok"]), Stanza(["ok"])]
        let conversations = [
            [wrapped],
            [Stanza(["add-recipient", recipient.text(as: .plugin)]), Stanza(["wrap-file-key"], body: fixedSecret(2))]
                + end,
            [
                Stanza(["add-identity", recipient.text(as: .identity)]),
                Stanza(["recipient-stanza", "0"] + wrapped.words, body: wrapped.body),
            ] + end,
        ]
        let texts = [
            recipient.text(as: .native), "\(ObjectPath.root)/aliases/default/1_a", "\(ObjectPath.root)/prompt/1",
            "TOKEN=forge",
        ]
        return conversations.map { $0.flatMap(\.text.disclosed) } + texts.map(\.ascii)
    }

    func run(_ input: [UInt8]) throws {
        try readAsAge(input)
        if let path = ObjectPath(input.string) { expect(path.description.ascii == input, "a path has one spelling") }
        let name = try Keyring.portalName(of: input.string)
        expect(name.utf8.count <= Limits.alias && name.printable == name, "every app has a name that the daemon takes")
        _ = try? own.agree(with: input)
        _ = try? session.decode(
            .list([.string("/s"), .bytes(input.secret.slice(0..<16)), .bytes(input.secret), .string("")]))
        _ = try? Launch(assignments: [input.string], words: input.split(separator: 0x20).map { Array($0).string })
    }

    private func readAsAge(_ input: [UInt8]) throws {
        expect(Bech32.bytes(in: Bech32.text(input, prefix: "a"), prefix: "a") == input, "Bech32 reads what it wrote")
        if let recipient = TaggedRecipient(input.string, as: .native) {
            expect(recipient.text(as: .native) == input.string.lowercased(), "a recipient has one spelling")
        }
        var lines = input.split(separator: 0x0A, omittingEmptySubsequences: false).dropLast()
        if let stanza = try? Stanza(reading: { lines.popFirst().map { Array($0).secret } }) {
            expect(input.starts(with: stanza.text.disclosed), "a stanza has one spelling")
            if let wrapped = try? TaggedRecipient.Wrapped(stanza),
                let fileKey = try? TaggedRecipient(key.publicKey).unwrap(wrapped, agree: key.agree)
            {
                expect(fileKey == fixedSecret(2).slice(0..<16), "only an unchanged stanza opens")
            }
        }
        var encryption = try Conversation(input: file.holding(input), output: sink)
        try? encryption.encrypt()
        var decryption = try Decryption(
            in: Conversation(input: file.rewound(), output: sink), connect: { throw KeystoreError.cancelled },
            approving: { _, _, agree in try agree() })
        try? decryption.run()
    }
}
