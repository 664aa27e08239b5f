import Foundation
import KeystoreText
import TestSupport
import Testing

struct Base64Tests {
    @Test func agreesWithFoundation() {
        var random = SeededGenerator(seed: 4)
        for count in 0..<200 {
            let bytes = random.bytes(count)
            let text = Data(bytes).base64EncodedString()
            #expect(Base64.string(bytes) == text)
            #expect(Base64.decode(Array(text.utf8))?.disclosed == bytes)
        }
    }

    @Test func acceptsOnlyTheOneEncodingOfAValue() {
        var random = SeededGenerator(seed: 5)
        var accepted = 0
        for round in 0..<5000 {
            let original = Data(random.bytes(round % 9)).base64EncodedData()
            let text = random.mutation(of: Array(original))
            guard let bytes = Base64.decode(text) else { continue }
            accepted += 1
            #expect(Array(Data(bytes.disclosed).base64EncodedData()) == text)
        }
        #expect(accepted > 100)
    }

    @Test(arguments: ["QQ", "QQ=", "QR==", "QUJ=", "Q===", "====", "QQ=A", "QQ==QQ==", "QUJ\n", "-_-_"])
    func refusesLooseForms(text: String) {
        #expect(Base64.decode(Array(text.utf8)) == nil)
    }
}
