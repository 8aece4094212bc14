<!-- What a cloud vendor would publish for the synthetic guest.xml. -->
<system version="1">
  <cpu numaid="0" affinity="00000003">
    <pci busid="ffff:ff:01.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:00:04.0" class="0x030200"/>
      <pci busid="0000:00:06.0" class="0x020700"/>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="0000000c">
    <pci busid="ffff:ff:02.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:00:05.0" class="0x030200"/>
      <pci busid="0000:00:07.0" class="0x020700"/>
    </pci>
  </cpu>
</system>
