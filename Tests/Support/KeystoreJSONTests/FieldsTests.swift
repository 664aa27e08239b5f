import KeystoreJSON
import Testing

struct FieldsTests {
    @Test(arguments: [0, 63, 64, 69]) func anUnreadMemberIsRefusedWhereverItStands(unread: Int) throws {
        var fields = try Fields(.object((0..<70).map { JSON.Member("m\($0)", .integer($0)) }), .refuseUnknown)
        for number in 0..<70 where number != unread {
            #expect(try fields.optional("m\(number)", as: Int.self) == number)
        }
        #expect(throws: JSONError.self) { try fields.finish() }
        #expect(try fields.optional("m\(unread)", as: Int.self) == unread)
        try fields.finish()
    }
}
