import AgeWire
import KeystoreCryptography
import SecretMemory
import Testing

private func stanza(in text: String) throws -> Stanza {
    var lines = text.split(separator: "\n", omittingEmptySubsequences: false).dropLast()
    return try Stanza { lines.popFirst().map { SecretBytes(copying: $0.utf8) } }
}

struct AgeWireTests {
    /// The example in c2sp.org/age.
    private let example = "age1tag1qt8lw0ual6avlwmwatk888yqnmdamm7xfd0wak53ut6elz5c4swx2yqdj4e"

    @Test func aRecipientHasOneSpellingInEachCase() throws {
        let recipient = try #require(TaggedRecipient(example, as: .native))
        #expect(recipient.text(as: .native) == example && TaggedRecipient(example.uppercased(), as: .native) != nil)
        #expect(TaggedRecipient(recipient.text(as: .identity), as: .identity)?.key.point == recipient.key.point)
        for wrong in ["A" + example.dropFirst(), example.dropLast() + "q", example + "q", "age1tag1", ""] {
            #expect(TaggedRecipient(wrong, as: .native) == nil)
        }
        #expect(TaggedRecipient(example, as: .plugin) == nil)
    }

    @Test(arguments: [0, 1, 47, 48, 49, 96])
    func aBodyEndsWithAShortLine(size: Int) throws {
        let body = try Random.secret(size)
        let text = String(decoding: Stanza(["type", "word"], body: body).text.disclosed, as: UTF8.self)
        #expect(try stanza(in: text).body == body && stanza(in: text).words == ["type", "word"])
    }

    @Test(arguments: ["", "-> a\n", "a\n\n", "-> a  b\n\n", "-> é\n\n", "-> a\nAA==\n", "-> a\nAB\n", "-> a\nA\n"])
    func aMalformedStanzaIsRefused(text: String) {
        #expect(throws: Stanza.Malformed.self) { try stanza(in: text) }
    }

    @Test func onlyItsRecipientIsAddressedByAStanza() throws {
        let (key, fileKey) = try (PrivateKey(generatingOn: .p256), Random.secret(16))
        let recipient = TaggedRecipient(key.publicKey)
        let wrapped = try #require(try TaggedRecipient.Wrapped(recipient.wrap(fileKey)))
        #expect(try recipient.isAddressed(by: wrapped) && recipient.unwrap(wrapped, agree: key.agree) == fileKey)
        #expect(try TaggedRecipient(example, as: .native)?.isAddressed(by: wrapped) == false)
    }
}
